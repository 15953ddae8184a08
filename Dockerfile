# The last stage serves, and has no torch. `--target training` can also train, which `proxy --learn` needs.
FROM python:3.12-slim AS common
ENV PIP_NO_CACHE_DIR=1 PIP_CONSTRAINT=/src/constraints.txt XDG_CACHE_HOME=/cache NEXTMOVE_HOST=0.0.0.0
RUN useradd --create-home --uid 1000 nextmove && install --directory --owner nextmove /cache /data
WORKDIR /data
EXPOSE 8080
ENTRYPOINT ["nextmove"]
CMD ["serve"]
COPY constraints.txt pyproject.toml README.md LICENSE /src/
COPY nextmove /src/nextmove

FROM common AS training
# That index may lack the pinned versions of what torch needs, so those come with the rest.
RUN pip install --no-deps torch --index-url https://download.pytorch.org/whl/cpu && pip install "/src[openvino]"
USER nextmove
# Compiling the base model and the entailment model takes torch, so it is done here, once.
RUN python -c "import nextmove; nextmove.load().ask('Hi', {'q': {'type': 'noul', 'instructions': 'Is it a greeting?'}})"

FROM common AS serving
RUN pip install --upgrade "pip>=25.1" && pip install --group /src/pyproject.toml:serving && pip install --no-deps /src
COPY --from=training --chown=nextmove /cache/nextmove /cache/nextmove
USER nextmove
