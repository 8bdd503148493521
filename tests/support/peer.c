/* peer [NAME]: joins the job that the environment gives, and serves until that ends. */
#include "tests/support/functions.h"

#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    gw_node *node = gw_node_create(&GW_NODE_OPTIONS(.name = argc > 1 ? argv[1] : NULL));
    register_test_functions(node);
    gw_status status = gw_node_join(node);
    if (status == GW_OK)
        status = gw_node_wait(node);
    if (status != GW_OK)
        fprintf(stderr, "%s\n", gw_last_error());
    gw_node_close(node);
    return status == GW_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
