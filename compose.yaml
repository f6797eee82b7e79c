# docker compose run --rm gofer init
# docker compose up --detach
name: gofer
services:
  gofer:
    build: .
    restart: unless-stopped
    stop_grace_period: 30s
    env_file:
      - path: .env
        required: false
    # These win over .env, whose paths are the host's.
    environment:
      GOFER_HOME: /data/home
      GOFER_WORKSPACE: /data/workspace
    volumes:
      - data:/data
    read_only: true
    tmpfs:
      - /tmp
    cap_drop:
      - ALL
    security_opt:
      - no-new-privileges:true
      # The shell's sandbox needs these three, which loosen the container: see docs/setup.md.
      # - seccomp=unconfined
      # - apparmor=unconfined
      # - systempaths=unconfined
    logging:
      driver: local
volumes:
  data:
