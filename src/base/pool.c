#include "base/pool.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct {
    sb_task task;
    void *job;
    size_t count;
    atomic_size_t next;
    size_t failed_index; /* this and the next two are under the pool's lock */
    sb_status status;
    sb_error error;
} batch;

typedef struct {
    sb_pool *pool;
    pthread_t thread;
    int number;
} worker;

struct sb_pool {
    pid_t owner;
    pthread_mutex_t lock;
    pthread_cond_t started, finished;
    batch *open;       /* the batch that workers may join */
    atomic_uint round; /* counts batches; changes under the lock */
    atomic_int busy;   /* workers inside a batch; changes under the lock */
    bool stopping;
    int size;
    worker workers[];
};

/* Batches follow one another within microseconds, and waking a sleeping thread takes longer than that. */
static const double SPIN_S = 100e-6;

static void note_failure(sb_pool *pool, batch *b, size_t index, sb_status status, const sb_error *err)
{
    atomic_store(&b->next, b->count);
    pthread_mutex_lock(&pool->lock);
    if (b->status == SB_OK || index < b->failed_index) {
        b->failed_index = index;
        b->status = status;
        b->error = *err;
    }
    pthread_mutex_unlock(&pool->lock);
}

/* `host` is set on the calling thread, which alone may poll. */
static void take_tasks(sb_pool *pool, batch *b, int number, sb_host *host)
{
    sb_error err;
    err.message[0] = '\0';
    for (size_t index; (index = atomic_fetch_add(&b->next, 1)) < b->count;) {
        sb_status status = b->task(b->job, index, number, &err);
        if (status == SB_OK && host)
            status = sb_poll(host, &err);
        if (status != SB_OK)
            note_failure(pool, b, index, status, &err);
    }
}

static _Thread_local bool is_helper;

sb_status sb_poll_in_task(sb_host *host, sb_error *err)
{
    return is_helper ? SB_OK : sb_poll(host, err);
}

static void *work(void *argument)
{
    is_helper = true;
    const worker *self = argument;
    sb_pool *pool = self->pool;
    for (unsigned seen = 0;;) {
        for (const double until_s = sb_now_s() + SPIN_S; pool->round == seen && sb_now_s() < until_s;)
            continue;
        pthread_mutex_lock(&pool->lock);
        while (pool->round == seen && !pool->stopping)
            pthread_cond_wait(&pool->started, &pool->lock);
        seen = pool->round;
        batch *b = pool->open;
        const bool stopping = pool->stopping;
        pool->busy += b != NULL;
        pthread_mutex_unlock(&pool->lock);
        if (stopping)
            return NULL;
        if (!b)
            continue;
        take_tasks(pool, b, self->number, NULL);
        pthread_mutex_lock(&pool->lock);
        if (--pool->busy == 0)
            pthread_cond_signal(&pool->finished);
        pthread_mutex_unlock(&pool->lock);
    }
}

/* With fewer threads than asked for, the work is only slower. */
static sb_pool *start(int helpers)
{
    sb_pool *pool = calloc(1, sizeof *pool + (size_t)helpers * sizeof(worker));
    if (!pool)
        return NULL;
    pool->owner = getpid();
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->started, NULL);
    pthread_cond_init(&pool->finished, NULL);
    sigset_t all, before; /* signals belong to the program's own threads */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    for (; pool->size < helpers; pool->size++) {
        worker *w = &pool->workers[pool->size];
        *w = (worker){.pool = pool, .number = pool->size + 1};
        if (pthread_create(&w->thread, NULL, work, w) != 0)
            break;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return pool;
}

void sb_pool_stop(sb_pool *pool)
{
    if (pool && pool->owner == getpid()) { /* a forked child inherits the pool, but not its threads */
        pthread_mutex_lock(&pool->lock);
        pool->stopping = true;
        pthread_cond_broadcast(&pool->started);
        pthread_mutex_unlock(&pool->lock);
        for (int i = 0; i < pool->size; i++)
            pthread_join(pool->workers[i].thread, NULL);
        pthread_cond_destroy(&pool->started);
        pthread_cond_destroy(&pool->finished);
        pthread_mutex_destroy(&pool->lock);
    }
    free(pool);
}

static void share(sb_pool *pool, batch *b, sb_host *host)
{
    pthread_mutex_lock(&pool->lock);
    pool->open = b;
    pool->round++;
    pthread_cond_broadcast(&pool->started);
    pthread_mutex_unlock(&pool->lock);
    take_tasks(pool, b, 0, host);
    for (const double until_s = sb_now_s() + SPIN_S; pool->busy && sb_now_s() < until_s;)
        continue;
    pthread_mutex_lock(&pool->lock);
    pool->open = NULL;
    while (pool->busy)
        pthread_cond_wait(&pool->finished, &pool->lock);
    pthread_mutex_unlock(&pool->lock);
}

sb_status sb_parallel(sb_host *host, size_t count, sb_task task, void *job, sb_error *err)
{
    if (count < 2 || host->threads < 2 || host->sharing) {
        for (size_t index = 0; index < count; index++) {
            SB_TRY(task(job, index, 0, err));
            SB_TRY(host->sharing ? sb_poll_in_task(host, err) : sb_poll(host, err));
        }
        return SB_OK;
    }
    if (!host->pool || host->pool->owner != getpid()) {
        sb_pool_stop(host->pool);
        host->pool = start(host->threads - 1);
        if (!host->pool)
            return sb_fail(err, SB_NO_MEMORY, "no memory is left to start threads; close other programs");
    }
    batch b = {.task = task, .job = job, .count = count};
    host->sharing = true;
    share(host->pool, &b, host);
    host->sharing = false;
    return b.status == SB_OK ? SB_OK : sb_fail(err, b.status, "%s", b.error.message);
}
