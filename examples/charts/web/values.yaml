replicas: 1
image: example.test/web:1.0.0
host: web.example.test
reportSchedule: "0 3 * * *"
