#include "wasmcmd.h"

// Asked on every diff. Most plugins need only wasmcmd_changes(). Nothing has to be freed: an
// instance lives for one call.
Plan plugin_diff(Snapshot old, Snapshot next) {
  (void)old, (void)next;
  Changes changes = wasmcmd_changes();
  for (size_t i = 0; i < changes.count; i++) {
    if (text_is(changes.items[i].path, "environment.NAME")) {
      // A plan speaks for its paths. Other changes get the default, which is an update.
      return (Plan){.action = REPLACE, .reason = text("it can't be renamed"), .paths = {&changes.items[i].path, 1}};
    }
  }
  return (Plan){.action = ABSTAIN};
}
