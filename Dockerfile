FROM python:3.13-slim AS build
WORKDIR /source
COPY pyproject.toml README.md ./
COPY sampler sampler
COPY worker worker
COPY service service
RUN python -m venv /opt/hastings && /opt/hastings/bin/pip install --no-cache-dir .

FROM python:3.13-slim
COPY --from=build /opt/hastings /opt/hastings
RUN useradd --create-home --uid 10001 hastings && install -d -o hastings /archive
USER 10001
WORKDIR /home/hastings
ENV PATH=/opt/hastings/bin:$PATH HOME=/home/hastings
EXPOSE 8000
# Refuses to start without HASTINGS_API_KEYS.
CMD ["hastings", "serve", "--host", "0.0.0.0"]
