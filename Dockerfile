# An image that serves one model, with the compilation cache filled. Untested: see docs/serving.md.
#
#     docker build --build-arg MODEL=path/in/this/folder --tag my-model .
FROM python:3.12-slim

COPY pyproject.toml hatch_build.py README.md LICENSE /source/
COPY src /source/src
RUN pip install --no-cache-dir '/source[serve]' && rm -r /source \
    && useradd --create-home tfbridge

ARG MODEL
COPY --chown=tfbridge ${MODEL:?} /models/default
USER tfbridge
ENV TFBRIDGE_CACHE_DIR=/home/tfbridge/cache

# The cache's keys cover the model's path, so it is filled where the model will be served.
RUN tfbridge serve /models/default --load_only

EXPOSE 8500 8501
ENTRYPOINT ["tfbridge", "serve", "/models/default", "--host=0.0.0.0"]
