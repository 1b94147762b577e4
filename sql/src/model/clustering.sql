-- Making clusterings, and what the algorithms' updates build on.

CREATE OR REPLACE FUNCTION pgfcm._k(clustering pgfcm._clustering) RETURNS int
LANGUAGE sql IMMUTABLE
RETURN cardinality((clustering).clusters);

CREATE OR REPLACE FUNCTION pgfcm._d(clustering pgfcm._clustering) RETURNS int
LANGUAGE sql IMMUTABLE
RETURN cardinality((clustering).clusters[1].centroid);

CREATE OR REPLACE FUNCTION pgfcm._is_round(clustering pgfcm._clustering) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN (clustering).covariance IS NULL;

-- Whether a cost is more than a squared distance: so it is for ellipsoids, and for round clusters that have a price,
-- which is their bias.
CREATE OR REPLACE FUNCTION pgfcm._has_costs(clustering pgfcm._clustering) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN (clustering).clusters[1].gain IS NOT NULL;

-- The number of entries in a cluster's covariance; NULL for a round one.
CREATE OR REPLACE FUNCTION pgfcm._covariance_entries(clustering pgfcm._clustering) RETURNS int
LANGUAGE sql IMMUTABLE
RETURN cardinality((clustering).clusters[1].whitener);

-- The same clustering under another algorithm, with that one's default m.
CREATE OR REPLACE FUNCTION pgfcm._with_algorithm(clustering pgfcm._clustering, algorithm text, covariance text = NULL)
RETURNS pgfcm._clustering
LANGUAGE plpgsql STABLE AS $$
DECLARE
    rules CONSTANT pgfcm._algorithm := pgfcm._rules(algorithm, coalesce(cardinality(clustering.variances), 1));
BEGIN
    clustering.algorithm := algorithm;
    clustering.rule := rules.rule;
    clustering.kernel := rules.kernel;
    clustering.robust_q := rules.robust_q;
    clustering.stop := rules.stop;
    clustering.m := rules.default_m;
    clustering.covariance := CASE WHEN rules.ellipsoidal THEN covariance END;
    RETURN clustering;
END
$$;

-- A clustering in a space, as yet without clusters.
CREATE OR REPLACE FUNCTION pgfcm._new_clustering(space pgfcm._space, algorithm text, covariance text, m float8)
RETURNS pgfcm._clustering
LANGUAGE plpgsql STABLE AS $$
DECLARE
    clustering pgfcm._clustering;
BEGIN
    clustering.metric := space.metric;
    clustering.unit := space.unit;
    clustering.variances := ARRAY(SELECT variance FROM unnest(space.features));
    clustering := pgfcm._with_algorithm(clustering, algorithm, covariance);
    clustering.m := coalesce(m, clustering.m);
    RETURN clustering;
END
$$;

CREATE OR REPLACE FUNCTION pgfcm._round_cluster(centroid float8[]) RETURNS pgfcm._cluster
LANGUAGE sql IMMUTABLE
RETURN ROW(centroid, NULL, NULL, NULL, NULL, NULL)::pgfcm._cluster;

-- K-means at the centroids of some clusters, in the space of a clustering.
CREATE OR REPLACE FUNCTION pgfcm._kmeans_at(clustering pgfcm._clustering, clusters pgfcm._cluster[])
RETURNS pgfcm._clustering
LANGUAGE plpgsql STABLE AS $$
BEGIN
    clustering.moments := NULL;
    clustering.clusters := ARRAY(SELECT pgfcm._round_cluster(centroid) FROM unnest(clusters));
    RETURN CASE clustering.algorithm WHEN 'kmeans' THEN clustering ELSE pgfcm._with_algorithm(clustering, 'kmeans') END;
END
$$;

-- The same clusters, with each row wholly in its best one.
CREATE OR REPLACE FUNCTION pgfcm._crisp(clustering pgfcm._clustering) RETURNS pgfcm._clustering
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    clustering.rule := 'nearest';
    RETURN clustering;
END
$$;

-- The update of every round algorithm.
CREATE OR REPLACE FUNCTION pgfcm._means(clustering pgfcm._clustering, moments pgfcm._moments[])
RETURNS pgfcm._cluster[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(SELECT pgfcm._round_cluster(pgfcm._centroid(clustering.metric, mean)) FROM unnest(moments));
END
$$;

-- What is added to the diagonal of every covariance. A constant feature's is that of a variance of 1 in scaled units.
CREATE OR REPLACE FUNCTION pgfcm._floors(clustering pgfcm._clustering) RETURNS float8[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(SELECT pgfcm._constant('covariance_floor')
                        * coalesce(nullif(variance, 0), least(greatest(1 / clustering.unit, 1e-20), 1e20) ^ 2)
                 FROM unnest(clustering.variances) AS variance);
END
$$;

-- What the ellipsoidal updates build on: each cluster's covariance with its floor, and its share of the weight.
-- log_det is in scaled units.
CREATE OR REPLACE FUNCTION pgfcm._ellipsoids(clustering pgfcm._clustering, moments pgfcm._moments[])
RETURNS SETOF pgfcm._ellipsoid
LANGUAGE plpgsql STABLE AS $$
DECLARE
    d CONSTANT int := cardinality(moments[1].mean);
    floors CONSTANT float8[] := pgfcm._floors(clustering);
    total CONSTANT float8 := pgfcm._weight_of(moments);
    covariance float8[];
    covariances pgfcm._point[];
    whiteners pgfcm._point[];
    e pgfcm._ellipsoid;
    i int;
BEGIN
    FOR j IN 1..cardinality(moments) LOOP
        covariance := pgfcm._times(coalesce(1 / nullif(moments[j].weight, 0), 0), moments[j].scatter);
        FOR l IN 1..d LOOP
            i := pgfcm._diagonal(covariance, d, l);
            covariance[i] := greatest(covariance[i], 0) + floors[l];  -- an extrapolated variance may be negative
        END LOOP;
        covariances[j] := pgfcm._as_point(covariance);
    END LOOP;
    whiteners := pgfcm._float4_whiteners(covariances, d, clustering.vector_schema);
    FOR j IN 1..cardinality(moments) LOOP
        e.j := j;
        e.centroid := moments[j].mean;
        e.covariance := covariances[j].x;
        e.whitener := coalesce(whiteners[j].x, pgfcm._whitener(e.covariance, floors));
        e.log_det := pgfcm._log_det(e.whitener, d) + 2 * d * ln(clustering.unit);
        e.share := greatest(moments[j].weight / total, 1e-300);
        RETURN NEXT e;
    END LOOP;
END
$$;

-- An ellipsoid as a cluster whose cost is bias + gain * q, or bias + gain * ln(1 + q / 15) under the Student kernel.
CREATE OR REPLACE FUNCTION pgfcm._ellipsoid_cluster(e pgfcm._ellipsoid, gain float8, bias float8) RETURNS pgfcm._cluster
LANGUAGE sql IMMUTABLE
RETURN ROW(
    (e).centroid, (e).covariance, (e).whitener, pgfcm._apply((e).whitener, (e).centroid), gain, bias
)::pgfcm._cluster;

-- The sum of N |mean - centroid|²: what moving the centroids to the means would save.
CREATE OR REPLACE FUNCTION pgfcm._excess_error(moments pgfcm._moments[], clusters pgfcm._cluster[]) RETURNS float8
LANGUAGE plpgsql IMMUTABLE STRICT AS $$
DECLARE
    total float8 := 0;
BEGIN
    FOR j IN 1..cardinality(moments) LOOP
        total := total + moments[j].weight * pgfcm._distance(moments[j].mean, clusters[j].centroid, NULL);
    END LOOP;
    RETURN total;
END
$$;
