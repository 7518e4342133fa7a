/* Row: memory runs along the rows, so a team is neighbouring threads, and they read side by side.
 */

#define ROW_LANES 1
#define TEAM_STRIDE 1
#include "schedule/loops.h"

INLINE struct place find_place(idx group, idx rows, idx length, idx span) {
    idx part = group;
    const idx block = peel(&part, (rows + ROWS_PER_GROUP - 1) / ROWS_PER_GROUP);
    const idx row = block * ROWS_PER_GROUP + THREAD / TEAM;
    return place_in_part(rows, length, span, row, part, THREAD % TEAM);
}
