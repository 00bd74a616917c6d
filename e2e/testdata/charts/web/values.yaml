image: example.test/web:1
replicas: 2
message: hello
env: {}
# Adds an Ingress and a CronJob.
extras: false
# Adds a Job that runs after each install and upgrade, and is left behind to be counted.
hooks: false
