"""Has a pool of processes fill shared memory, by each way of starting them."""

import multiprocessing
from multiprocessing.shared_memory import SharedMemory


def fill(name, index):
    memory = SharedMemory(name)
    memory.buf[index] = b"done"[index]
    memory.close()


if __name__ == "__main__":
    for method in "fork", "spawn":
        memory = SharedMemory(create=True, size=4)
        with multiprocessing.get_context(method).Pool(2) as pool:
            pool.starmap(fill, [(memory.name, index) for index in range(4)])
        print(method, bytes(memory.buf).decode())
        memory.close()
        memory.unlink()
