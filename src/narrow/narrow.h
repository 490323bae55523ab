/* The work behind the public sb_narrow_ calls, on a given device. Arguments have been checked, and none is empty. */
#pragma once
#include "device/narrow_steps.h"

/* Each names the faulty field of the argument `name`. */
sb_status sb_narrow_check_shape(const sb_narrow_matrix *matrix, const char *name, sb_error *err);
/* Scales that values are divided by must not be zero. */
sb_status sb_narrow_check_scales(const sb_narrow_matrix *matrix, const char *name, bool divisors, sb_error *err);
/* The shape, the scales and the codes. */
sb_status sb_narrow_check_matrix(const sb_narrow_matrix *matrix, const char *name, sb_error *err);
sb_status sb_narrow_check_array(const void *array, size_t count, const char *name, sb_error *err);

sb_layout sb_narrow_layout(const sb_narrow_matrix *matrix);
/* Puts a matrix into the slots `slot` and `slot` + 1. */
sb_status sb_narrow_mirror(sb_device *device, int slot, const sb_narrow_matrix *matrix, bool with_codes,
                           sb_operand *operand, sb_error *err);
/* Brings a mirror's contents back to its array. */
sb_status sb_narrow_fetch(sb_device *device, const sb_buffer *mirror, void *array, sb_error *err);

/* A copy that lasts until it is released. A failure leaves it empty. */
sb_status sb_narrow_keep(sb_device *device, const sb_narrow_matrix *matrix, sb_operand *kept, sb_error *err);
void sb_narrow_release(sb_device *device, sb_operand *kept);

/* Reads `kept` if that is given, and else b. */
sb_status sb_narrow_multiply_on(sb_device *device, const sb_narrow_matrix *a, const sb_narrow_matrix *b,
                                const sb_operand *kept, const sb_narrow_extras *extras, float *out, sb_error *err);

/* The device that the context's option gives a product. */
sb_status sb_narrow_device(sb_context *context, size_t rows, double weight_count, bool resident, sb_device **device,
                           sb_error *err);
