FROM python:3.12-slim AS build
COPY . /source
RUN python -m venv /opt/pivotlink && /opt/pivotlink/bin/pip install --no-cache-dir "/source[cluster,postgres]"

FROM python:3.12-slim
COPY --from=build /opt/pivotlink /opt/pivotlink
# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10001 --create-home pivotlink \
    && install -d -o pivotlink -g pivotlink -m 700 /home/pivotlink/data /home/pivotlink/api-key /home/pivotlink/mailbox
ENV PATH=/opt/pivotlink/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    NUMBA_CACHE_DIR=/home/pivotlink/.cache/numba
USER 10001:10001
WORKDIR /home/pivotlink
# The kernels are compiled for the CPU that builds the image. On another kind, the server compiles them again.
RUN python -c "from linkage_unit.matching.pipeline import warm_up; warm_up(everything=True)"
EXPOSE 8400
HEALTHCHECK --interval=10s --start-period=120s \
    CMD python -m linkage_unit.health "${PIVOTLINK_PORT:-8400}"
CMD ["linkage-unit", "serve", "--host", "0.0.0.0", "--data-dir", "data"]
