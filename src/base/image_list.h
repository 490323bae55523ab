/* Named images. They live outside the context's memory budget, because a result outlives its context. */
#pragma once
#include "base/error.h"

enum { SB_MOST_IMAGES = 32, SB_IMAGE_NAME_BYTES = 64 };

static inline size_t sb_image_value_count(const sb_image *image)
{
    return (size_t)image->size[0] * (size_t)image->size[1] * (size_t)(image->slices > 0 ? image->slices : 1);
}

/* All zero is empty. It must not be moved, since the images point to their names. */
typedef struct {
    size_t count;
    sb_image images[SB_MOST_IMAGES];
    char names[SB_MOST_IMAGES][SB_IMAGE_NAME_BYTES];
} sb_image_list;

/* Adds a zeroed image for the caller to fill. pixel_A is NULL for one that is not in real space. */
sb_status sb_image_list_add(sb_image_list *list, const char *name, const int size[2], const double *pixel_A,
                            float **values, sb_error *err);
/* The same for a stack of `slices` images. */
sb_status sb_image_list_add_stack(sb_image_list *list, const char *name, const int size[2], const double *pixel_A,
                                  int slices, double slice_A, float **values, sb_error *err);
/* NULL if there is none. */
const sb_image *sb_image_list_find(const sb_image_list *list, const char *name);
void sb_image_list_release(sb_image_list *list);
