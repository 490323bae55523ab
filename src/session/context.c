#include "session/context.h"

#include <stdlib.h>

#include "session/options.h"

sb_status sb_context_create(const sb_options *options, sb_context **context, sb_error *err)
{
    const sb_options chosen = sb_options_or_defaults(options);
    sb_context *self = calloc(1, sizeof *self);
    *context = NULL;
    if (!self)
        return sb_fail(err, SB_NO_MEMORY, "no memory is left for a context; close other programs");
    sb_host_init(&self->host, chosen.threads, chosen.memory_bytes);
    self->wanted = chosen.device;
    const sb_status status = sb_cpu_open(&self->host, chosen.cpu_level, &self->cpu, err);
    if (status == SB_OK)
        *context = self;
    else
        sb_context_destroy(self);
    return status;
}

void sb_context_on_progress(sb_context *context, sb_progress progress, void *user)
{
    context->host.progress = progress;
    context->host.user = user;
}

sb_status sb_context_device(sb_context *context, double job_bytes, sb_device **device, sb_error *err)
{
    if (context->wanted != SB_DEVICE_AUTO && context->wanted != SB_DEVICE_CPU)
        return sb_fail(err, SB_DEVICE, "this build has no GPU back end; use --device cpu");
    *device = context->cpu;
    return SB_OK;
}

void sb_context_destroy(sb_context *context)
{
    if (!context)
        return;
    if (context->cpu)
        context->cpu->memory->close(context->cpu);
    sb_host_finish(&context->host);
    free(context);
}
