// Mono's side of throw.cpp, with the same options and measures. It has only its own methods in its
// table, whatever the size.
using System;
using System.Diagnostics;
using System.Globalization;
using System.Linq;
using System.Runtime.CompilerServices;
using System.Threading;

class Attempt : Exception {
    public long Finallys;
}

// Mono compiles a generic method anew for each struct, so every frame is a distinct function.
struct Deeper<T> { }

static class Throw {
    const double SampleNs = 15e6, SliceNs = 1e6;
    static int depth;
    static bool hasFinally;
    static volatile bool secondRunning, secondWanted;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Frame<T>(Attempt state, int left) {
        if (left == 1)
            throw state;
        return Frame<Deeper<T>>(state, left - 1) + 1;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int FrameWithFinally<T>(Attempt state, int left) {
        try {
            if (left == 1)
                throw state;
            return FrameWithFinally<Deeper<T>>(state, left - 1) + 1;
        } finally {
            state.Finallys++;
        }
    }

    // Nanoseconds for all the rounds.
    static double Rounds(Attempt state, int rounds) {
        int caught = 0;
        state.Finallys = 0;
        long start = Stopwatch.GetTimestamp();
        for (int i = 0; i < rounds; i++) {
            try {
                if (hasFinally)
                    FrameWithFinally<int>(state, depth);
                else
                    Frame<int>(state, depth);
            } catch (Attempt) {
                caught++;
            }
        }
        long ticks = Stopwatch.GetTimestamp() - start;
        if (caught != rounds || state.Finallys != (hasFinally ? rounds * depth : 0))
            throw new InvalidOperationException("wrong handlers ran");
        return ticks * 1e9 / Stopwatch.Frequency;
    }

    static double[] Slices() {
        var state = new Attempt();
        Rounds(state, 100);
        int rounds = 1 + (int)(SliceNs * 100 / Rounds(state, 100));
        return Enumerable.Range(0, (int)(SampleNs / SliceNs))
            .Select(slice => Rounds(state, rounds) / rounds).ToArray();
    }

    static double BesideSecondThread() {
        secondRunning = false;
        secondWanted = true;
        var second = new Thread(() => {
            var state = new Attempt();
            for (; secondWanted; secondRunning = true)
                Rounds(state, 10);
        });
        second.Start();
        while (!secondRunning)
            Thread.Yield();
        Slices(); // Gives the scheduler time to part the threads.
        double mean = Slices().Average();
        secondWanted = false;
        second.Join();
        return mean;
    }

    static void Main(string[] arguments) {
        depth = int.Parse(arguments.First(word => word.StartsWith("depth=")).Split('=')[1]);
        hasFinally = arguments.Any(word => word.StartsWith("finally="));
        string[] named = arguments.Where(word => !word.Contains("=")).ToArray();
        var asked = Enumerable.Range(0, int.MaxValue).Select(line => Console.ReadLine());
        foreach (string measure in named.Any() ? named : asked.TakeWhile(line => line != null)) {
            double time = measure == "threads" ? BesideSecondThread() : Slices().Min();
            Console.WriteLine(measure + "=" + time.ToString("F3", CultureInfo.InvariantCulture));
        }
    }
}
