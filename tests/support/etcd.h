/* A real etcd for one test, which ends with its job. */
#pragma once

#include "tests/support/job.h"

enum { FIRST_ETCD_PORT = 10000, LAST_ETCD_PORT = 15999 }; /* below those that connections take */

/* So many members on that address of this host. Gives its URI, once it serves. */
const char *start_etcd(const char *ip, int members);

/* The member that leads it now. */
int etcd_leader(void);
command *etcd_member(int member);
/* Starts one that was killed again, with its data. */
void restart_etcd_member(int member);
