# NEXTMOVE_UPSTREAM=https://api.openai.com/v1 NEXTMOVE_API_KEY=... docker compose up proxy
services:
  proxy:
    build: { context: ., target: training }
    command: proxy --learn /data/state
    environment:
      NEXTMOVE_UPSTREAM: ${NEXTMOVE_UPSTREAM:-https://api.openai.com/v1}
      NEXTMOVE_API_KEY: ${NEXTMOVE_API_KEY:?give a key for the status page and the server}
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["state:/data"]
    init: true
    stop_grace_period: 10m # open streams may finish
    restart: unless-stopped

  server:
    build: .
    environment:
      NEXTMOVE_API_KEY: ${NEXTMOVE_API_KEY:?give a key for the status page and the server}
    ports: ["127.0.0.1:8081:8080"]
    restart: unless-stopped

volumes:
  state:
