#include "base/image_list.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"

sb_status sb_image_list_add(sb_image_list *list, const char *name, const int size[2], const double *pixel_A,
                            float **values, sb_error *err)
{
    return sb_image_list_add_stack(list, name, size, pixel_A, 0, 0, values, err);
}

sb_status sb_image_list_add_stack(sb_image_list *list, const char *name, const int size[2], const double *pixel_A,
                                  int slices, double slice_A, float **values, sb_error *err)
{
    const size_t index = list->count;
    if (index == SB_MOST_IMAGES || strlen(name) >= SB_IMAGE_NAME_BYTES || size[0] < 1 || size[1] < 1)
        return sb_fail(err, SB_BAD_INPUT,
                       "a result holds up to %d images, each with pixels and a short name, so not %s", SB_MOST_IMAGES,
                       name);
    if (!(*values = calloc(sb_area(size), (size_t)SB_MAX(slices, 1) * sizeof **values)))
        return sb_fail(err, SB_NO_MEMORY, "no memory is left for the result; close other programs or lower --upsample");
    memcpy(list->names[index], name, strlen(name));
    list->images[list->count++] = (sb_image){.name = list->names[index],
                                             .values = *values,
                                             .size = {size[0], size[1]},
                                             .pixel_A = {pixel_A ? pixel_A[0] : NAN, pixel_A ? pixel_A[1] : NAN},
                                             .slices = slices,
                                             .slice_A = slice_A};
    return SB_OK;
}

const sb_image *sb_image_list_find(const sb_image_list *list, const char *name)
{
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->names[i], name) == 0)
            return &list->images[i];
    return NULL;
}

void sb_image_list_release(sb_image_list *list)
{
    while (list->count)
        free((void *)list->images[--list->count].values);
}
