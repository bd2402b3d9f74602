# One job of 4 ranks across two containers, over TCP. From the project's root:
#   docker compose -f docker/compose.yaml up --build
# No SSH is used, so there is no key or password. See node.sh.
# To watch its run, put `--profile watch` before `up`, and open the address that `watch` prints.
x-node: &node
  build:
    context: ..
    dockerfile: docker/Dockerfile
  shm_size: 512m
  networks: [ranks]
  volumes: ["job:/job"]

services:
  node0:
    <<: *node
    hostname: node0
    command:
      - bash
      - -c
      - >-
        bash /opt/demo/node.sh lead node0 node0:2,node1:2 python /opt/demo/train_digits.py
        && fleetmetrics aggregate stats/pass-5 --per-rank
  node1:
    <<: *node
    hostname: node1
    command: [bash, /opt/demo/node.sh, join, "1"]
  watch:
    <<: *node
    profiles: [watch]
    # Inside a container it must listen on every address. It makes a token, unless the variable gives one.
    command: [fleetmetrics, serve, /job/runs, --host, 0.0.0.0]
    environment: [FLEETMETRICS_TOKEN]
    networks: [default]
    ports: ["127.0.0.1:8765:8765"]
    volumes: ["job:/job:ro"]

networks:
  ranks:
    internal: true # MPI authenticates nobody, so nothing outside may reach it.

volumes:
  job:
