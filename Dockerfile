# See docs/serving.md.
FROM python:3.14-slim

# The CPU build of torch, which is gigabytes smaller than the default one.
RUN pip install --no-cache-dir torch --index-url https://download.pytorch.org/whl/cpu
COPY . /source
RUN pip install --no-cache-dir "/source[server,train]" \
    && useradd --create-home countlens && install -d -o countlens /project

USER countlens
# Downloads the frozen parts of `compact`, so that the container needs no network.
RUN python -c "import countlens; countlens.load('compact')"

VOLUME /project
EXPOSE 8000
HEALTHCHECK --start-period=60s CMD ["python", "-c", \
    "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/api/health')"]
ENTRYPOINT ["countlens", "serve", "--host", "0.0.0.0", "--project", "/project"]
