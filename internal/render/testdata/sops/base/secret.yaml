apiVersion: v1
kind: Secret
metadata:
    name: login
stringData:
    user: ENC[AES256_GCM,data:rWke8wxn7gBnGSI=,iv:6OAodfcXSR3gCywh7oebx8nzOdCVFXi1ea+PsyTMdoQ=,tag:zGqbP+ZYhQkbar/EO8CyWQ==,type:str]
    password: ENC[AES256_GCM,data:lW2K1FLR2GNEpb4=,iv:TSboBbZ/M30ZSrSYjWOBVjgrmf1KwyDT4Z7W3BTFsKc=,tag:d3+Ok5uWgzsPZvwRP5r8QQ==,type:str]
sops:
    age:
        - enc: |
            -----BEGIN AGE ENCRYPTED FILE-----
            YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSBySXJqQUlDRUtIV2JsQ2JK
            SElJRGI0SHZBSnBUOU9TYVYyZXhhRDAraFRRClZnQjB1VDF6djJmMkQ1VzFKd1VO
            cUllWmtvM3BrVUY5c2lBU2RHYWtrWHcKLS0tIGR2VndyZ1BEamVReGpuK0FEdVFv
            UTJ4WTFacm1EekJOV2cxekpqWHhMQVUK68l296A3kOF1aL9meuKr788GoYdjXcFd
            4fB3fWBkp7tfDlA95azgn06v5VQQRvt6PARAnPlo+aOa1VwrCAKDQQ==
            -----END AGE ENCRYPTED FILE-----
          recipient: age199t0d0t27upm2zyzqn9jjupupfy3vl37wv0k5tpptrs83qvtyues526zm9
    encrypted_regex: ^(data|stringData)$
    lastmodified: "2026-12-25T09:11:03Z"
    mac: ENC[AES256_GCM,data:zwie0jyAnkxN2uBvbZWQKI94lyyVjdtAbOvIqcohpBhNNCZNCTu32J7DwQcwsgQtwpPmlNc1XfSwQCf3HlFwBf3HV9ANs6AhHSI//dgyaXS5aDNoOcrEj+53vXA68OajCt+rFA9v+7PwEpzBSD9CgaePFxDiGr37ssvl1Ui4eEY=,iv:B7OigXbxmmkUtRDUEKgG/rye2hht6iyWxjUz3p0dhnU=,tag:0sdsArAT1V+ibLjTD4vidg==,type:str]
    version: 3.13.1
