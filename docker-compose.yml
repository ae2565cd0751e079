# docker compose up                      a server on SQLite and two agents:  http://127.0.0.1:8000
# docker compose --profile replicas up   also two servers on PostgreSQL:     http://127.0.0.1:8080
# docker compose exec server cat /token/token   prints the token that both want
name: scd

x-server: &server
  build: .
  command: [scd, serve]
  init: true
  restart: unless-stopped
  stop_grace_period: 30s

x-agent: &agent
  build: .
  init: true
  healthcheck:
    disable: true
  volumes:
    - token:/token:ro
  depends_on:
    server:
      condition: service_healthy

x-replica: &replica
  <<: *server
  profiles: [replicas]
  environment:
    SCD_DB: postgresql://scd@postgres:5432/scd
    PGPASSFILE: /secret/pgpass
  volumes:
    - token:/token
    - secret:/secret:ro
  networks: [default, database]
  depends_on:
    postgres:
      condition: service_healthy

services:
  server:
    <<: *server
    ports:
      - 127.0.0.1:8000:8000
    volumes:
      - data:/data
      - token:/token

  grid-agent:
    <<: *agent
    command: [scd, agent, grid, --learner, hrl, --send, actions, --server, "http://server:8000"]

  pendulum-agent:
    <<: *agent
    command: [scd, agent, pendulum, --server, "http://server:8000"]

  # Makes the database's password on the first run, so that none is written here.
  password:
    build: .
    profiles: [replicas]
    healthcheck:
      disable: true
    command:
      - sh
      - -ec
      - |
        [ -s /secret/password ] || python -c "import secrets; print(secrets.token_hex())" > /secret/password
        umask 077
        echo "*:*:*:scd:$$(cat /secret/password)" > /secret/pgpass
    volumes:
      - secret:/secret

  postgres:
    image: postgres:15
    profiles: [replicas]
    restart: unless-stopped
    environment:
      POSTGRES_USER: scd
      POSTGRES_PASSWORD_FILE: /secret/password
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --port=5432, --username=scd]
      interval: 2s
      retries: 30
    volumes:
      - postgres:/var/lib/postgresql/data
      - secret:/secret:ro
    networks: [database]
    depends_on:
      password:
        condition: service_completed_successfully

  replica-1: *replica
  replica-2: *replica

  nginx:
    image: nginx:stable
    profiles: [replicas]
    restart: unless-stopped
    ports:
      - 127.0.0.1:8080:8080
    volumes:
      - ./server/nginx.conf:/etc/nginx/conf.d/default.conf:ro
    depends_on:
      replica-1:
        condition: service_healthy
        restart: true
      replica-2:
        condition: service_healthy
        restart: true

networks:
  database:
    internal: true

volumes:
  data:
  token:
  secret:
  postgres:
