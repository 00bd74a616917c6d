apiVersion: v1
kind: Secret
metadata:
    name: login
stringData:
    password: ENC[AES256_GCM,data:Op5GhSBynyrhofxU,iv:OIw6scEYxLXMaOUbcaFdwUClIckpvnAtL5oufyqEv34=,tag:7Y4q46SAqCX2NSm2XFUb5A==,type:str]
sops:
    encrypted_regex: ^(data|stringData)$
    lastmodified: "2026-12-25T09:11:03Z"
    mac: ENC[AES256_GCM,data:4XGSEcpJ51EJpjPbcyysABIoE+NUlciyTXwjMf0+LKjW3477NatBvGySJW6HZBg49QOuaAWTBSMpIMOAZu3mn+1hvyV9G9zzL+sX1k790pEwo9Qx2PFahTB7jiFpn3XiOVvVinROfPThPgIjpaBMDqloDuPnCOX1K7fg1ZIn5ws=,iv:Q+8jSHoDVuvk6SJjQZ+5+eVmWEr4vQvouK6Az+ADJSM=,tag:CsHMhkROk+FrWcxJe/d8ng==,type:str]
    pgp:
        - created_at: "2026-12-25T09:11:03Z"
          enc: |-
            -----BEGIN PGP MESSAGE-----

            hF4DU4t8dPwRD7ISAQdAW0ZBpYrC9Th8vzG4oq5tjfdajTs0gO/6OjFV9ApzTRMw
            4q7BWKZ8VKPLO3HZl+zfkyxFTFmnhoQw3CHo0EXxi/oKucXTkPO1OIaDrY+GbJz7
            0l4B1C2BnThJYrR0wJJmDHaBpOIdBLxQfSIE3yZ0AM7KrtlDQmRRtFYsLm665Mw9
            C+RPu+IEOwPoKRvdF570FpxzNUoiTqfSADRfjnZXxnck6EqZvENY+0JNEvaa3Hgb
            =gE/p
            -----END PGP MESSAGE-----
          fp: 1D3FA4AE44CB6FA2A4EDF3313991FF04D80BA37A
    version: 3.13.1
