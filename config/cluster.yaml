# A whole cluster: an agent on each compute and login node, and a collector on the host `head`.
# The same file goes to every machine, as /etc/firstfault/config.yaml.
# `firstfault-collector init` writes such a file, and all that it names.
cluster: lab

endpoint:
  url: https://head.example.org:7463/api/v1/records
  token_file: /etc/firstfault/node.token # closed to users
  ca_file: /etc/firstfault/ca.pem # leave out if a public authority signed the certificate

collector:
  listen: 0.0.0.0:7463
  public_url: https://head.example.org:7463
  node_token_file: /etc/firstfault/node.token
  admin_token_file: /etc/firstfault/admin.token # on `head` only
  tls:
    certificate_file: /etc/firstfault/collector.pem
    key_file: /etc/firstfault/collector.key
