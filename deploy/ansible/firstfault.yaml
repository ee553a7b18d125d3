# Installs firstfault on a cluster, from a package that deploy/package built:
#
#   ansible-playbook -i inventory.ini firstfault.yaml -e firstfault_package=$PWD/firstfault_0.1.0_amd64.deb
#
# Running it again with a newer package upgrades. The tokens are made on the first run and kept in
# tokens/ beside the inventory. The certificate is made on the collector, and its key stays there.
- name: Install firstfault
  hosts: collector:compute:login
  become: true
  gather_facts: false
  vars:
    collector_host: "{{ groups['collector'][0] }}"
    is_collector: "{{ inventory_hostname == collector_host }}"
    has_agent: "{{ 'compute' in group_names or 'login' in group_names }}"
    package_copy: "/var/cache/{{ firstfault_package | basename }}"
    daemons: "{{ ['collector'] * (is_collector | int) + ['agent'] * (has_agent | int) }}"
    tokens: "{{ ['node'] + ['admin'] * (is_collector | int) }}"
    settings:
      cluster: "{{ firstfault_cluster }}"
      endpoint:
        url: "https://{{ collector_host }}:7463/api/v1/records"
        token_file: /etc/firstfault/node.token
        ca_file: /etc/firstfault/ca.pem
      collector:
        listen: 0.0.0.0:7463
        public_url: "https://{{ collector_host }}:7463"
        node_token_file: /etc/firstfault/node.token
        admin_token_file: /etc/firstfault/admin.token
        tls:
          certificate_file: /etc/firstfault/collector.pem
          key_file: /etc/firstfault/collector.key

  tasks:
    - name: Copy the package
      ansible.builtin.copy:
        src: "{{ firstfault_package }}"
        dest: "{{ package_copy }}"
        mode: "0644"

    - name: Install the .deb
      ansible.builtin.apt:
        deb: "{{ package_copy }}"
      when: package_copy.endswith('.deb')

    - name: Install the .rpm
      ansible.builtin.dnf:
        name: "{{ package_copy }}"
        disable_gpg_check: true # It is your own build, copied a moment ago.
      when: package_copy.endswith('.rpm')

    - name: Write the tokens
      ansible.builtin.copy:
        content: "{{ lookup('ansible.builtin.password', inventory_dir ~ '/tokens/' ~ item, length=40, chars=['ascii_letters', 'digits']) }}\n"
        dest: /etc/firstfault/{{ item }}.token
        owner: root
        group: firstfault
        mode: "0640"
      loop: "{{ tokens }}"
      no_log: true
      notify: Restart the daemons

    - name: Write the settings
      ansible.builtin.copy:
        content: "{{ settings | combine(firstfault_settings | default({}), recursive=true) | to_nice_yaml(indent=2) }}"
        dest: /etc/firstfault/config.yaml
        mode: "0644"
      notify: Restart the daemons

    - name: Make the certificate
      ansible.builtin.command:
        argv: [firstfault-collector, init, "{{ collector_host }}"]
        creates: /etc/firstfault/collector.pem
      when: is_collector | bool
      notify: Restart the daemons

    - name: Read its authority
      ansible.builtin.slurp:
        src: /etc/firstfault/ca.pem
      delegate_to: "{{ collector_host }}"
      run_once: true
      register: authority

    - name: Trust that authority
      ansible.builtin.copy:
        content: "{{ authority.content | b64decode }}"
        dest: /etc/firstfault/ca.pem
        mode: "0644"
      notify: Restart the daemons

    - name: Start the daemons, now and at boot
      ansible.builtin.systemd:
        name: firstfault-{{ item }}
        enabled: true
        state: started
      loop: "{{ daemons }}"
      when: firstfault_start | default(true) | bool

  handlers:
    - name: Restart the daemons
      ansible.builtin.systemd:
        name: firstfault-{{ item }}
        state: restarted
      loop: "{{ daemons }}"
      when: firstfault_start | default(true) | bool
