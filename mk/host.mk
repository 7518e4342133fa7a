# The files of kernels/ name each other from there.
LANGUAGE += -iquote kernels

# Nothing reads errno or the floating-point flags after a scalar function, and keeping them exact
# would stop its loop from being vectorised. No value changes. Tracking the variables of some
# thousand inlined loops for a debugger would double the build time.
$(call objects,$(addprefix daemon/device/host/,loops.c folds.c scans.c copy.c sort.c \
    lookups.c nonzero.c shortcuts.c vectors.c)): \
    FILE_FLAGS := -fopenmp-simd -fno-math-errno -fno-trapping-math -g1 \
    -fpeel-loops --param max-completely-peel-times=4
