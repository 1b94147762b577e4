# docker compose up -d                  PostgreSQL with pgfcm and pgvector, on localhost:5432
# docker compose up -d citus            a Citus coordinator on localhost:5433, and two workers
#
# The user and the database are postgres. The password is PGFCM_PASSWORD, by default pgfcm.

x-server: &server
  environment: &environment
    POSTGRES_PASSWORD: ${PGFCM_PASSWORD:-pgfcm}
  shm_size: 1gb # parallel queries outgrow Docker's 64 MB
  healthcheck:
    # Over TCP, because the image's first-start server listens only on its socket.
    test: [CMD, pg_isready, --host=127.0.0.1, --username=postgres]
    interval: 2s
    retries: 30

x-citus: &citus
  <<: *server
  image: citusdata/citus:13.0
  profiles: [citus]
  environment:
    <<: *environment
    PGPASSWORD: ${PGFCM_PASSWORD:-pgfcm} # for the connections between nodes

services:
  postgres:
    <<: *server
    image: pgvector/pgvector:pg18
    ports: ["127.0.0.1:${PGFCM_PORT:-5432}:5432"]
    volumes:
      - data:/var/lib/postgresql
      - ./sql/pgfcm--0.2.0.sql:/docker-entrypoint-initdb.d/200-pgfcm.sql:ro
    configs:
      - { source: pgvector, target: /docker-entrypoint-initdb.d/150-pgvector.sql }

  citus:
    <<: *citus
    ports: ["127.0.0.1:${PGFCM_CITUS_PORT:-5433}:5432"]
    depends_on:
      worker1: { condition: service_healthy }
      worker2: { condition: service_healthy }
    volumes:
      - ./sql/pgfcm--0.2.0.sql:/docker-entrypoint-initdb.d/200-pgfcm.sql:ro
    configs:
      - { source: citus-nodes, target: /docker-entrypoint-initdb.d/100-nodes.sql }
      - { source: pgvector, target: /docker-entrypoint-initdb.d/150-pgvector.sql }

  worker1: *citus
  worker2: *citus

configs:
  pgvector: # it makes fits faster, where the image has it
    content: |
      SELECT 'CREATE EXTENSION IF NOT EXISTS vector' FROM pg_available_extensions WHERE name = 'vector' \gexec
  citus-nodes:
    content: |
      SELECT citus_set_coordinator_host('citus', 5432);
      SELECT citus_add_node('worker1', 5432);
      SELECT citus_add_node('worker2', 5432);

volumes:
  data:
