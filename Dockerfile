FROM python:3.11-slim AS build
RUN python -m venv /opt/agenteval
# The dependencies first, so that a change of code reuses their layer.
COPY requirements.txt /src/
RUN /opt/agenteval/bin/pip install --no-cache-dir -r /src/requirements.txt
COPY . /src
RUN /opt/agenteval/bin/pip install --no-cache-dir --no-deps /src

FROM python:3.11-slim
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /data agenteval \
    && install -d -o agenteval -g agenteval -m 700 /data
COPY --from=build /opt/agenteval /opt/agenteval
ENV PATH=/opt/agenteval/bin:$PATH AGENTEVAL_HOME=/data PYTHONUNBUFFERED=1
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
# http.client, since urllib would send this through a proxy that the environment names.
HEALTHCHECK --interval=15s --timeout=10s --start-period=120s \
    CMD ["python", "-Ic", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000, timeout=8); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["agenteval"]
CMD ["serve", "--host", "0.0.0.0", "--port", "8000"]
