FROM python:3.12-slim AS build
WORKDIR /src
COPY . .
# For a provider, add its extra: --build-arg EXTRAS=cluster,anthropic
ARG EXTRAS=cluster
RUN python -m venv /opt/signoff && /opt/signoff/bin/pip install --no-cache-dir -c constraints.txt ".[$EXTRAS]"

FROM python:3.12-slim
# The embedded model's library links to OpenMP, which its wheel does not carry.
RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/*
RUN useradd --uid 10001 --create-home signoff && install -d -o signoff /data /team
COPY --from=build /opt/signoff /opt/signoff
ENV PATH=/opt/signoff/bin:$PATH PYTHONUNBUFFERED=1 SIGNOFF_HOME=/data SIGNOFF_CACHE=/data/cache
USER 10001
# The ledger knows a team by its file's path, so every server must see it at the same one.
WORKDIR /team
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=90s \
  CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/readyz'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["signoff"]
CMD ["serve", "--team", "/team/team.yaml", "--host", "0.0.0.0", "--port", "8000"]
