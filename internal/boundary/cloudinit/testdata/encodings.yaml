#cloud-config
write_files:
  - {path: /b64, encoding: b64, content: aGVsbG8K}
  - {path: /gz+b64, encoding: gz+b64, content: H4sIAAAAAAAAA8tIzcnJ5wIAIDA6NgYAAAA=}
  - path: /gzip
    encoding: gzip
    content: !!binary |
      H4sIAAAAAAAAA8tIzcnJ5wIAIDA6NgYAAAA=
  - {path: /late, content: "deferred\n", defer: true}
  - {path: /late, content: "hel"}
  - {path: /late, content: "lo\n", append: true}
