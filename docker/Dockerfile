# From the project's root:
#   docker build -f docker/Dockerfile -t fleetmetrics .
#   docker run --rm --shm-size 512m fleetmetrics
FROM python:3.12-bookworm AS build
WORKDIR /src
COPY . .
RUN python -m venv /opt/venv && /opt/venv/bin/pip install --no-cache-dir ".[mpich,demo,serve]"

FROM python:3.12-slim-bookworm
RUN useradd --create-home --uid 1000 trainer && install -d -o trainer /job
COPY --from=build /opt/venv /opt/venv
COPY scripts/train_digits.py docker/node.sh /opt/demo/
ENV PATH=/opt/venv/bin:$PATH OMP_NUM_THREADS=1
USER 1000
WORKDIR /job
CMD ["sh", "-c", "mpirun -n 4 python /opt/demo/train_digits.py && fleetmetrics aggregate stats/pass-5"]
