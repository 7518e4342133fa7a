/* Ends a replayed batch by setting a word of pinned host memory, its whole "table". Watching that
 * costs the daemon far less than asking the driver. */

KERNEL() {
    __threadfence_system();
    *(volatile u64 *)table = 1;
}
