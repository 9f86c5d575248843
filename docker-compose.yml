# The demo in three containers: `docker compose up`. Two owners link the same people as Bloom filters, and then as match
# keys. The inviter prints the findings side by side; Ctrl-C stops the linkage unit.
#
# With PostgreSQL in place of SQLite:
#   PIVOTLINK_DATABASE_URL='postgresql+psycopg://pivotlink@/pivotlink?host=/run/postgresql' \
#     docker compose --profile postgres up
#
# With the matching on a Dask scheduler and two workers:
#   PIVOTLINK_SCHEDULER=tcp://scheduler:8786 docker compose --profile cluster up
name: pivotlink

x-party: &party
  build: .
  user: "10001:10001"
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # An owner's records, home and keys are here: in its own memory, and new at every start.
  tmpfs: [/tmp]

services:
  linkage-unit:
    <<: *party
    # A new API key at every start, which only the inviter is handed. Each database has a data folder of its own.
    command:
      - sh
      - -ec
      - |
        python -c 'import secrets; print(secrets.token_urlsafe(32))' > api-key/key
        export PIVOTLINK_API_KEY="$$(cat api-key/key)"
        exec linkage-unit serve --host 0.0.0.0 --port 8400 --data-dir "data/unit$${PIVOTLINK_DATABASE_URL:+-postgres}"
    environment:
      - PIVOTLINK_DATABASE_URL
      - PIVOTLINK_SCHEDULER
    networks: [default, cluster]
    ports: ["127.0.0.1:8400:8400"]
    volumes:
      - unit-data:/home/pivotlink/data
      - api-key:/home/pivotlink/api-key
      - postgres-socket:/run/postgresql
    healthcheck:
      test: [CMD, python, -m, linkage_unit.health, "8400"]
      interval: 3s
      start_period: 180s
    depends_on:
      postgres: { condition: service_healthy, required: false }

  inviter:
    <<: *party
    command: [linkage-bench, demo-inviter, "http://linkage-unit:8400", api-key/key, mailbox]
    volumes:
      - api-key:/home/pivotlink/api-key:ro
      - mailbox:/home/pivotlink/mailbox
    # Healthy once it has emptied the mailbox, so the joiner never takes the last run's invitation.
    healthcheck:
      test: [CMD, test, -e, /tmp/pivotlink-ready]
      interval: 1s
      start_period: 120s
    depends_on:
      linkage-unit: { condition: service_healthy }

  joiner:
    <<: *party
    command: [linkage-bench, demo-joiner, mailbox]
    volumes:
      - mailbox:/home/pivotlink/mailbox
    healthcheck: { disable: true }
    depends_on:
      inviter: { condition: service_healthy }

  # It has no network, and so needs no password: only the linkage unit mounts its socket.
  postgres:
    profiles: [postgres]
    image: postgres:17
    user: postgres
    network_mode: none
    environment:
      POSTGRES_USER: pivotlink
      POSTGRES_HOST_AUTH_METHOD: trust
    volumes:
      - postgres-data:/var/lib/postgresql/data
      - postgres-socket:/var/run/postgresql
    healthcheck:
      # By TCP, which the temporary server of a first start does not answer.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=pivotlink]
      interval: 2s
      start_period: 60s

  # Whoever reaches Dask can run code on it, so its network is closed to the owners and to the outside.
  scheduler:
    <<: *party
    profiles: [cluster]
    command: [dask, scheduler, --host, 0.0.0.0, --port, "8786", --no-dashboard, --dashboard-address, "127.0.0.1:0"]
    networks: [cluster]
    healthcheck: { disable: true }

  worker:
    <<: *party
    profiles: [cluster]
    command: [dask, worker, "tcp://scheduler:8786", --no-dashboard, --dashboard-address, "127.0.0.1:0"]
    networks: [cluster]
    healthcheck: { disable: true }
    deploy: { replicas: 2 }
    depends_on: [scheduler]

networks:
  cluster: { internal: true }

volumes:
  unit-data:
  api-key:
  mailbox:
  postgres-data:
  postgres-socket:
