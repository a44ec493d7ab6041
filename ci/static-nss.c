/* Linked into a binary with a static glibc. It makes that glibc ignore /etc/nsswitch.conf and use only its built-in
 * lookups. Otherwise it would load the machine's modules, such as sss or myhostname on RHEL, and those can crash it
 * because they were built for another glibc. */
#include <nss.h>

__attribute__((constructor)) static void use_built_in_lookups(void) {
    __nss_configure_lookup("hosts", "files dns");
    __nss_configure_lookup("passwd", "files");
    __nss_configure_lookup("group", "files");
    __nss_configure_lookup("services", "files");
}
