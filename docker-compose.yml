name: fitd

x-fitd: &fitd
  build: .
  init: true
  restart: unless-stopped
  environment:
    FITD_DATABASE_URL: postgresql://fitd:${POSTGRES_PASSWORD:-fitd}@postgres:5432/fitd
    FITD_ADMIN_TOKEN: ${FITD_ADMIN_TOKEN:-}
    FITD_MAX_JOB_SECONDS: ${FITD_MAX_JOB_SECONDS:-}
  volumes:
    - cache:/data # One copy of each dataset and of the compiled kernel, for all containers.
  depends_on:
    postgres:
      condition: service_healthy

services:
  api:
    <<: *fitd
    command:
      - sh
      - -c
      - >-
        echo 'Make a token with: docker compose exec api fitd token create --role admin'
        && exec fitd serve --host 0.0.0.0 --port 8000 --workers 0
    ports:
      - 127.0.0.1:${FITD_PORT:-8000}:8000

  # More of them: docker compose up --scale worker=4
  worker:
    <<: *fitd
    command: [fitd, worker]
    healthcheck:
      disable: true # The image's check asks the API.

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: fitd
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-fitd}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the server that runs during the first set-up listens on a socket file alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, fitd]
      interval: 2s
      retries: 30

volumes:
  cache:
  database:
