# The real openshift/baremetal-operator and Ironic in place of the Metal3 model. See docs/attaching.md.
format: 1
local:
  attach:
    metal3:
      crds: [~/src/baremetal-operator/config/base/crds/bases]
      files:
        ironic.conf: |
          [DEFAULT]
          auth_strategy = noauth
          host = lab
          my_ip = {address}
          rpc_transport = none
          state_path = {dir}
          tempdir = {dir}
          use_stderr = true
          webserver_verify_ca = {ca}
          enabled_hardware_types = redfish
          enabled_bios_interfaces = no-bios,redfish
          enabled_boot_interfaces = redfish-virtual-media
          enabled_deploy_interfaces = direct,ramdisk,custom-agent
          enabled_firmware_interfaces = no-firmware,redfish
          enabled_inspect_interfaces = no-inspect,agent
          enabled_management_interfaces = redfish
          enabled_network_interfaces = noop
          enabled_power_interfaces = redfish
          enabled_raid_interfaces = no-raid,redfish
          enabled_vendor_interfaces = no-vendor
          default_network_interface = noop
          [agent]
          deploy_logs_collect = never
          # The model of Ironic's agent serves plain HTTP, and cannot switch its guest off.
          require_tls = false
          post_deploy_get_power_state_retries = 0
          [api]
          host_ip = {address}
          port = {port:ironic}
          api_workers = 1
          ramdisk_heartbeat_timeout = 30
          [conductor]
          automated_clean = false
          [database]
          connection = sqlite:///{dir}/ironic.sqlite
          [deploy]
          http_root = {dir}/public
          http_url = {public_url}
          iso_master_path = {dir}/images
          [dhcp]
          dhcp_provider = none
          [oslo_concurrency]
          lock_path = {dir}
          [pxe]
          tftp_root = {dir}/tftp
          tftp_master_path = {dir}/tftp-images
          instance_master_path = {dir}/instance-images
          [redfish]
          use_swift = false
          [service_catalog]
          endpoint_override = http://{address}:{port:ironic}
      processes:
      - name: ironic
        prepare: [ironic-dbsync, --config-file=ironic.conf, create_schema]
        command: [ironic, --config-file=ironic.conf]
        ready: http://{address}:{port:ironic}/v1
      - name: baremetal-operator
        command:
        - baremetal-operator
        - --build-preprov-image
        - --webhook-port=0
        - --metrics-addr=0
        - --health-addr={address}:{port:health}
        env:
          IRONIC_ENDPOINT: http://{address}:{port:ironic}/v1/
          PROVISIONING_NETWORK_DISABLED: "true"
          # As OpenShift sets it.
          LIVE_ISO_FORCE_PERSISTENT_BOOT_DEVICE: Never
        ready: http://{address}:{port:health}/readyz
