/* The loops of sums.c and groups.c. loops.h includes this once for each instruction set. */

#define DIFFERENCES(weight)                                    \
    _Pragma("omp simd reduction(+ : abserr, sqrerr)")          \
    for (int i = 0; i < n; i++) {                              \
        double error = fabs(pred[i] - label[i]), w = weight;   \
        abserr = MULADD(w, error, abserr);                     \
        sqrerr = MULADD(w * error, error, sqrerr);             \
    }

TARGET static void NAME(sum_differences)(const double *pred, const double *label, const double *weights, int n,
                                         double sums[2]) {
    double abserr = 0, sqrerr = 0;
    if (weights) { DIFFERENCES(weights[i]) }
    else { DIFFERENCES(1) }
    sums[0] += abserr, sums[1] += sqrerr;
}

/* Adds to the weight of each outcome, 2 * label + decision. Gives 0 on a bad label, or a score out of range. */
TARGET static int NAME(sum_decisions)(const double *scores, const uint32_t *labels, const double *weights, int n,
                                      double threshold, double low, double high, double sums[4]) {
    int64_t bad = 0, said = 0, actual = 0, both = 0;
    for (int i = 0; i < n; i++) {
        int64_t label = labels[i], decision = scores[i] >= threshold;
        bad |= (label >> 1) | !((scores[i] >= low) & (scores[i] <= high));
        said += decision, actual += label, both += decision & label;
    }
    double cell0 = (double)(n - said - actual + both), cell1 = (double)(said - both);
    double cell2 = (double)(actual - both), cell3 = (double)both;
    if (weights) {
        cell0 = cell1 = cell2 = cell3 = 0;
#pragma omp simd reduction(+ : cell0, cell1, cell2, cell3)
        for (int i = 0; i < n; i++) {
            double positive = weights[i] * (int32_t)labels[i], negative = weights[i] - positive;
            double decision = scores[i] >= threshold ? 1 : 0;
            cell0 += negative * (1 - decision), cell1 += negative * decision;
            cell2 += positive * (1 - decision), cell3 += positive * decision;
        }
    }
    sums[0] += cell0, sums[1] += cell1, sums[2] += cell2, sums[3] += cell3;
    return !bad;
}

/* The share of the pairs that a positive wins, with a tie counting half. The negatives come in eights. */
TARGET static double NAME(pairs_won)(Side pos, Side neg) {
    double won[8] ALIGNED = {0};
    for (Py_ssize_t start = 0; start < neg.count; start += 8) {
        const double *scores = neg.scores + start;
        double above[8] ALIGNED = {0};
        for (Py_ssize_t i = 0; i < pos.count; i++) {
            double score = pos.scores[i], half = pos.weights[i] / 2;
#pragma omp simd
            for (int k = 0; k < 8; k++) above[k] += (score > scores[k] ? half : 0) + (score >= scores[k] ? half : 0);
        }
#pragma omp simd
        for (int k = 0; k < 8; k++) won[k] += above[k] * (neg.weights[start + k] / neg.weight);
    }
    return (((won[0] + won[1]) + (won[2] + won[3])) + ((won[4] + won[5]) + (won[6] + won[7]))) / pos.weight;
}
