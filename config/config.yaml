# Settings of firstfault: one file for the prefix, the agent and the collector.
#
# Every key is optional, and this file as it stands changes nothing. A commented value is the
# default unless it is marked as an example. Check your changes with `firstfault doctor`.
# All users must be able to read this file, so secrets go in files of their own.

# Tells apart the jobs of clusters that share a collector. Example:
#cluster: lab

# `firstfault COMMAND` and `firstfault rank COMMAND`.
prefix:
  # How long to wait for the other nodes' evidence after a failure.
  #wait: 3s
  # Where records are kept when there is no agent, if not in ~/.local/state/firstfault. Example:
  #record_dir: /scratch/ada/firstfault
  # Where `firstfault rank` leaves its evidence, if the nodes do not share the working
  # directory. Example:
  #rank_dir: /scratch/ada
  # End a job whose launcher keeps running after a rank has failed.
  #end_on_fault: false

# The daemon on each compute node.
agent:
  #socket: /run/firstfault/agent.sock
  #state_dir: /var/lib/firstfault
  # The node's name as the scheduler knows it, where that is not its host name. Example:
  #host: n12
  # How often each rank's memory is read.
  #sample_interval: 1s
  #heartbeat_interval: 10s
  # The most disk that undelivered records may take.
  #spool_limit: 256 MiB
  # How long the node keeps a record for `firstfault show`.
  #keep_records: 30d
  # Warn a running job that is about to run out of memory.
  #warnings: true
  # How long without progress makes a hang, or `off`.
  #hang_after: 10m
  # Record the failures of scheduler jobs that do not use the prefix.
  #unprefixed_jobs: true
  # Find the function, file and line of a crash.
  #crash_sites: true
  # The cgroup of an LSF job. {job} stands for its id, and * for any text.
  #lsf_cgroup: /lsf/*/job.{job}.*

# Where records go: a collector, or any HTTP server that takes JSON.
endpoint:
  # Examples:
  #url: https://head.example.org:7463/api/v1/records
  #fallback_urls: [https://spare.example.org:7463/api/v1/records]
  #token_file: /etc/firstfault/node.token
  #ca_file: /etc/firstfault/ca.pem
  # Send the token over plain http:// to another machine.
  #allow_http: false
  # How long one request may take.
  #timeout: 10s

# The central store, its pages and its API.
collector:
  #listen: 127.0.0.1:7463
  # An SQLite file, or a postgres:// URL.
  #database: /var/lib/firstfault/records.db
  #keep_records: 90d
  #max_record_size: 32 MiB
  # How far back faults count against a node, and how long an incident must be quiet to resolve.
  #incident_window: 1d
  # Listen beyond loopback without TLS.
  #allow_http: false
  # With no token file named, the collector makes one beside its database. Examples:
  #database_ca_file: /etc/firstfault/postgres-ca.pem
  #node_token_file: /etc/firstfault/node.token
  #admin_token_file: /etc/firstfault/admin.token
  #public_url: https://head.example.org:7463
  #tls:
  #  certificate_file: /etc/firstfault/collector.pem
  #  key_file: /etc/firstfault/collector.key
  # A reverse proxy that signs admins in, and names them in a header. Example:
  #trusted_proxy:
  #  header: X-Forwarded-User
  #  secret_file: /etc/firstfault/proxy.secret
  #  addresses: [127.0.0.1]
  #  users: [ada]

# Who hears of what. With no rules, every receiver gets what is an admin's to mend.
alerts:
  # The longest that a failure waits for the job's other nodes to report before it alerts.
  #settle: 30s
  #digest_at: "08:00"
  # Send receivers' tokens over plain http:// to other machines.
  #allow_http: false
  # Examples:
  #ca_file: /etc/firstfault/ca.pem
  #receivers:
  #  operators:
  #    slack: {url_file: /etc/firstfault/slack.url}
  #rules:
  #  - {to: [operators], kind: [suspect_node, silent_agent]}

# The site's own messages and advice.
patterns:
  # Examples:
  #messages:
  #  - name: licence
  #    contains: licence checkout failed
  #    cause: application_error
  #    advice: see how many licences are free with lmstat
  #advice:
  #  out_of_memory: the bigmem partition has 2 TiB on each node
  #  stack_overflow: put `ulimit -s unlimited` in the job's script
  #  site.licence: licences are freed at midnight
