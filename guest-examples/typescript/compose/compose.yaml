services:
  web: { image: "nginx:1.27" }
  db: { image: "postgres:17", volumes: ["data:/var/lib/postgresql/data"] }
volumes:
  data:
