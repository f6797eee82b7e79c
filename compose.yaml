# docker compose run --rm gofer init
# docker compose up --detach
name: gofer
services:
  gofer:
    build: .
    # Only this policy outlasts a reboot, but it restarts after any exit code. So with wrong
    # settings the bot waits, where it would otherwise sign in to Discord again and again.
    restart: unless-stopped
    command: [run, --wait-on-bad-settings]
    stop_grace_period: 30s
    env_file:
      - path: .env
        required: false
    # These win over .env, whose paths are the host's.
    environment:
      GOFER_HOME: /data/home
      GOFER_WORKSPACE: /data/workspace
    volumes:
      # Tests run the programs that they install here, so this must not be mounted noexec.
      - data:/data
    read_only: true
    tmpfs:
      - /tmp
    cap_drop:
      - ALL
    # Docker's default seccomp and AppArmor profiles stay on. Under them, Gofer uses Landlock.
    security_opt:
      - no-new-privileges:true
    logging:
      driver: local
volumes:
  data:
