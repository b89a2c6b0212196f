version: "2"

run:
  build-tags: [system]
  allow-parallel-runners: true

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [kedge]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocognit
    - gocritic
    - intrange
    - misspell
    - modernize
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  exclusions:
    presets: [std-error-handling]
  settings:
    gocognit:
      min-complexity: 30
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      rules:
        node:
          files: ["**/internal/node/**", "**/internal/cli/**", "!$test"]
          deny:
            - {pkg: kedge/internal/server, desc: the agent links no server code}
        server:
          files: ["**/internal/server/**", "!$test"]
          deny:
            - {pkg: kedge/internal/node, desc: the server never touches a managed machine}
            - {pkg: kedge/internal/cli$, desc: the two programs share only the common packages}
        common:
          files:
            - "**/internal/boundary/**"
            - "**/internal/client/**"
            - "**/internal/cloudinit/**"
            - "**/internal/conffile/**"
            - "**/internal/fleet/**"
            - "**/internal/git/**"
            - "**/internal/manifest/**"
            - "**/internal/module/**"
            - "**/internal/protocol/**"
            - "**/internal/release/**"
            - "**/internal/schema/**"
            - "**/internal/terminal/**"
            - "**/internal/values/**"
            - "!$test"
          deny:
            - {pkg: kedge/internal/node, desc: common packages serve both programs}
            - {pkg: kedge/internal/server, desc: common packages serve both programs}
        pure:
          files: ["**/internal/server/rollout/**", "**/internal/server/revision/**", "**/internal/server/render/**", "**/internal/node/agent/trial/**", "**/internal/manifest/**", "!$test"]
          deny:
            - {pkg: os, desc: the rules do no I/O}
            - {pkg: net, desc: the rules do no I/O}
            - {pkg: database/sql, desc: the rules do no I/O}
