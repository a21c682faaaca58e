# docker compose -f docker-compose.yml -f docker-compose.gpu.yml up --build
services:
  worker:
    build:
      context: .
      args:
        TORCH_BACKEND: ""
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
