# ./build makes root.tar and runs this.
FROM scratch
ADD root.tar /
# This is how systemd knows that it is in a container.
ENV container=docker
# systemd shuts down on this signal, not on SIGTERM.
STOPSIGNAL SIGRTMIN+3
ENTRYPOINT ["/usr/local/bin/entrypoint"]
