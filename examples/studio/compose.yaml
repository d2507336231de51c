# Put POSTGRES_PASSWORD, LIGHTSAGE_SECRET_KEY and your provider keys in .env beside this file. Then:
#   docker compose up --detach
#   docker compose logs server                     # the first sign-in link
#   docker compose exec server lightsage studio keys create
name: lightsage

x-lightsage: &lightsage
  build:
    context: ../..
    dockerfile: deploy/Dockerfile
  restart: unless-stopped
  depends_on:
    database:
      condition: service_healthy
  environment:
    LIGHTSAGE_DATABASE_URL: postgresql://lightsage@database/lightsage
    PGPASSWORD: ${POSTGRES_PASSWORD:?}
    LIGHTSAGE_SECRET_KEY: ${LIGHTSAGE_SECRET_KEY:?}
    ANTHROPIC_API_KEY: ${ANTHROPIC_API_KEY:-}
    OPENAI_API_KEY: ${OPENAI_API_KEY:-}
    GEMINI_API_KEY: ${GEMINI_API_KEY:-}

services:
  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: lightsage
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: [data:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, lightsage]
      interval: 2s
      retries: 30

  server:
    <<: *lightsage
    command: [studio, serve, --host, 0.0.0.0, --no-worker]
    user: nobody
    # For other machines, put an HTTPS proxy in front.
    ports: ["127.0.0.1:8750:8750"]

  worker:
    <<: *lightsage
    command: [studio, worker, --concurrency, "8"]
    volumes: [/var/run/docker.sock:/var/run/docker.sock]
    # Time for its attempts to finish.
    stop_grace_period: 40m

volumes:
  data:
