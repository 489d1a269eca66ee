# Two nodes behind nginx on 127.0.0.1:8080, with Postgres and Redis, on one machine.
# Every secret comes from deploy/.env, and none has a default. See docs/guide/deploying.md.
name: doorbuster

x-node: &node
  build: {context: .., dockerfile: deploy/Dockerfile}
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  # The handover, 15 s for open requests, and 5 s for the last commits.
  stop_grace_period: 40s
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_started}

x-settings: &settings
  # This Postgres has no certificate, and is reached only over the project's own network.
  DOORBUSTER_DATABASE_URL: postgres://doorbuster:${POSTGRES_PASSWORD:?}@postgres/doorbuster?sslmode=disable
  DOORBUSTER_REDIS_URL: redis://:${REDIS_PASSWORD:?}@redis
  DOORBUSTER_ADMIN_KEY: ${DOORBUSTER_ADMIN_KEY:?}
  DOORBUSTER_SHOP_KEY: ${DOORBUSTER_SHOP_KEY:?}
  DOORBUSTER_AUDITOR_KEY: ${DOORBUSTER_AUDITOR_KEY:?}
  DOORBUSTER_BUYER_SECRET: ${DOORBUSTER_BUYER_SECRET:?}
  # Without it the nodes sell, and sign nothing.
  DOORBUSTER_SIGNING_KEY: ${DOORBUSTER_SIGNING_KEY:-}
  DOORBUSTER_TRUSTED_PROXIES: 172.29.80.10/32

services:
  node-1:
    <<: *node
    environment: {<<: *settings, DOORBUSTER_ADVERTISE_URL: "http://172.29.80.11:8080"}
    networks: {default: {ipv4_address: 172.29.80.11}}

  node-2:
    <<: *node
    environment: {<<: *settings, DOORBUSTER_ADVERTISE_URL: "http://172.29.80.12:8080"}
    networks: {default: {ipv4_address: 172.29.80.12}}

  nginx:
    image: nginx:1.28
    restart: unless-stopped
    # The shipped configuration, with both nodes in place of its one, and this image's folder for caches.
    command:
      - sh
      - -ec
      - |
        sed -e 's|server 127.0.0.1:8080\(.*\)|server 172.29.80.11:8080\1 server 172.29.80.12:8080\1|' \
          -e 's|/var/lib/nginx/|/var/cache/nginx/|' /doorbuster.conf >/etc/nginx/conf.d/default.conf
        exec nginx -g 'daemon off;'
    volumes: ["./nginx.conf:/doorbuster.conf:ro"]
    ports: ["127.0.0.1:8080:80"]
    networks: {default: {ipv4_address: 172.29.80.10}}
    depends_on:
      node-1: {condition: service_healthy}
      node-2: {condition: service_healthy}

  postgres:
    image: postgres:17
    restart: unless-stopped
    shm_size: 256m
    environment:
      POSTGRES_USER: doorbuster
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, which the image opens only once it has made the database.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=doorbuster]
      interval: 2s
      start_period: 60s

  redis:
    image: redis:7
    restart: unless-stopped
    user: redis
    environment:
      REDIS_PASSWORD: ${REDIS_PASSWORD:?}
    # The password goes in on standard input, which no process list shows.
    command:
      - sh
      - -ec
      - |
        exec redis-server - <<END
        requirepass $$REDIS_PASSWORD
        END

# Fixed addresses: nginx looks up a name only when it starts, and the nodes trust it by its address.
networks:
  default:
    ipam:
      config: [{subnet: 172.29.80.0/24, ip_range: 172.29.80.128/25}]

volumes:
  postgres:
