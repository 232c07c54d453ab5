suites: [suite.yaml]
alerts:
  - webhook: {url_env: HOOK_URL, secret_env: HOOK_SECRET}
    labels: [v2]
