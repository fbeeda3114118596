/* Linked into the static binary alone.
 *
 * A static glibc still obeys the node's /etc/nsswitch.conf, and loads the modules that it names. They were built for the
 * node's own glibc, and can crash the process. Files and DNS are built in, so every lookup is kept to those.
 */
#include <features.h>
#include <nss.h>

#if !__GLIBC_PREREQ(2, 34)
#error "Before glibc 2.34, files and DNS are modules too. Build on a newer system."
#endif

__attribute__((constructor)) static void use_no_modules(void) {
  __nss_configure_lookup("hosts", "files dns");
  __nss_configure_lookup("passwd", "files");
  __nss_configure_lookup("group", "files");
  __nss_configure_lookup("initgroups", "files");
}
