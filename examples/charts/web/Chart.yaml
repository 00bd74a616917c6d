apiVersion: v2
name: web
description: A small web site with a nightly report
version: 0.1.0
appVersion: 1.0.0
