// Adam in float32, run on optconform's vectors:
//   optconform vectors --rule adam | node adam.js | optconform verify -
const f = Math.fround;

class Adam {
  constructor({ learning_rate, beta1, beta2, epsilon }, size) {
    Object.assign(this, { learning_rate, beta1, beta2, epsilon, t: 0 });
    this.m = new Float32Array(size);
    this.v = new Float32Array(size);
  }

  step(weights, gradient) {
    const { learning_rate, beta1, beta2, epsilon, m, v } = this;
    this.t += 1;
    const [c1, c2] = [1 - beta1 ** this.t, 1 - beta2 ** this.t];
    gradient.forEach((g, i) => {
      m[i] = beta1 * m[i] + (1 - beta1) * g;
      v[i] = beta2 * v[i] + (1 - beta2) * f(g * g);
      weights[i] -= (learning_rate * m[i]) / c1 / (Math.sqrt(v[i] / c2) + epsilon);
    });
  }
}

// Rows that share an index are summed; rows that are not named get zeros.
function dense({ gradient, indices }, [rows, columns]) {
  if (!indices) return gradient;
  const total = new Float32Array(rows * columns);
  gradient.forEach((g, i) => {
    total[indices[Math.floor(i / columns)] * columns + (i % columns)] += g;
  });
  return total;
}

const vectors = JSON.parse(require("fs").readFileSync(0, "utf8"));
for (const { hyperparameters, shape, start, reset, steps } of vectors.cases) {
  const weights = Float32Array.from(start);
  const optimizer = new Adam(hyperparameters, weights.length);
  for (const step of steps) {
    if (reset) weights.fill(0);
    optimizer.step(weights, dense(step, shape));
    step.output = Array.from(weights);
  }
}
process.stdout.write(JSON.stringify(vectors));
