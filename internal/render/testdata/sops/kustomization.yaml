resources: [base]
components: [component]
patches: [{path: patch.yaml}]
