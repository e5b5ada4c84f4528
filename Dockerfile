# The full image has a C compiler, which Faust needs on Arm.
FROM python:3.13 AS build
# Kernels for any CPU of the architecture. Numba loads them only under the same setting.
ENV NUMBA_CPU_NAME=generic PIP_NO_CACHE_DIR=1
WORKDIR /src
COPY requirements.lock .
RUN python -m venv --without-pip /opt/topstream \
    && python -m pip --python /opt/topstream install --no-deps --requirement requirements.lock
COPY . .
RUN python -m pip wheel --no-deps --wheel-dir dist . \
    && python -m pip --python /opt/topstream install --no-deps dist/*.whl \
    && /opt/topstream/bin/python -I -m topstream.app.precompile

FROM python:3.13-slim
COPY --from=build /opt/topstream /opt/topstream
ENV NUMBA_CPU_NAME=generic PATH=/opt/topstream/bin:$PATH TMPDIR=/data
# The one folder that is written to, under any user id. The default data_dir lies in it.
WORKDIR /data
RUN chmod 1777 /data
VOLUME /data
USER 65534:65534
EXPOSE 6066
ENTRYPOINT ["topstream"]
CMD ["--help"]
