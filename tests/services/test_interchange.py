"""Files pass exactly between gradwire, NumPy and the safetensors package."""

import gzip
import json
import zlib
from pathlib import Path

import numpy as np
from jobs import JobTest, noise
from safetensors.numpy import load_file, save_file

FIXTURE = Path(__file__).resolve().parents[1] / "fixtures/checkpoint-format-1"
FASHION = Path("/usr/share/datasets/fashion-mnist")
SHAPES = [(), (0,), (3, 0), (7,), (2, 3, 4), (700, 500), (1,) * 8]


def widened(array):
    return np.asarray(array, np.float64 if array.itemsize == 8 else np.float32, order="C")


class Interchange(JobTest):
    def setUp(self):
        super().setUp()
        self.job = self.serve_two()

    def test_numpy_files_of_each_shape_type_order_and_version(self):
        arrays = [noise(*shape) for shape in SHAPES]
        arrays += [noise(5, 4, 3, dtype=dtype) for dtype in ("<f2", ">f2", ">f4", "<f8", ">f8")]
        arrays += [np.asfortranarray(array) for array in arrays if array.ndim > 1]
        arrays.append(np.array([-0.0, 1e-45, 3.4e38], np.float32))
        for number, array in enumerate(arrays):
            with self.subTest(number), (gzip.open if number % 2 else open)(
                self.folder / "in", "wb"
            ) as file:
                np.lib.format.write_array(file, array, version=(number % 3 + 1, 0))
                file.close()
                self.gradwire("import", self.job, f"w{number}", "in")
                self.assert_identical(self.get(self.job, f"w{number}"), widened(array))

    def test_arrays_that_are_no_weights_are_refused(self):
        for words, array in [
            ("pickled objects", np.array([{}])),
            ("it holds i64", np.arange(3)),
            ("'<c8'", np.ones(1, np.complex64)),
            ("not an array of plain numbers", np.zeros(1, [("a", "f4")])),
            ("NaN", np.array([1, np.nan])),
            ("at most 8 dimensions", np.ones((1,) * 9)),
        ]:
            np.save(self.folder / "bad.npy", array)
            self.assertIn(words, self.gradwire("import", self.job, "w", "bad.npy", status=1))
        np.savez(self.folder / "bad.npz", np.ones(1))
        self.assertIn(".npz", self.gradwire("import", self.job, "w", "bad.npz", status=1))

    def test_safetensors_files(self):
        arrays = {f"é/{shape}": noise(*shape) for shape in SHAPES}
        arrays |= {name: noise(3, 3, dtype=name) for name in ("float16", "float64")}
        others = {"steps": np.arange(3, dtype=np.int16)}
        save_file(arrays | others, self.folder / "model", metadata={"format": "np"})
        for name, array in arrays.items():
            with self.subTest(name):
                self.gradwire("import", self.job, name, "model")
                self.gradwire("export", self.job, name, "out.safetensors")
                self.assert_identical(
                    load_file(self.folder / "out.safetensors")[name], widened(array)
                )
        self.assertIn(
            "choose one of its 10: '", self.gradwire("import", self.job, "w", "model", status=1)
        )
        self.assertIn("it holds I16", self.gradwire("import", self.job, "steps", "model", status=1))
        self.gradwire("import", self.job, "w", "model", "--tensor", "float64")
        self.gradwire("checkpoint", "save", self.job, "saved")
        self.gradwire("checkpoint", "export", "saved", "all")
        merged = load_file(self.folder / "all")
        for name, array in (arrays | {"w": arrays["float64"]}).items():
            self.assert_identical(merged.pop(name), widened(array))
        self.assertEqual(merged, {})

    def test_bfloat16_that_is_not_aligned(self):
        header = b'{"w":{"dtype":"BF16","shape":[2],"data_offsets":[0,4]}}'
        (self.folder / "odd").write_bytes(
            len(header).to_bytes(8, "little") + header + b"\x80\x3f\x40\xc0"
        )
        self.assertEqual(len(header) % 2, 1)
        self.gradwire("import", self.job, "w", "odd")
        self.assert_identical(self.get(self.job, "w"), np.array([1, -3], np.float32))

    def test_a_table_has_its_keys_beside_it(self):
        keys = np.random.default_rng(1).integers(-(2**63), 2**63, 5000)
        rows = noise(5000, 3)
        save_file({"t": rows, "t.keys": keys}, self.folder / "table")
        self.gradwire("import", self.job, "t", "table")
        self.gradwire("export", self.job, "t", "live.safetensors")
        self.gradwire("checkpoint", "save", self.job, "saved")
        self.gradwire("checkpoint", "export", "saved", "saved.safetensors")
        for name in "live", "saved":
            file = load_file(self.folder / f"{name}.safetensors")
            self.assert_identical(np.sort(file["t.keys"]), np.sort(keys))
            self.assert_identical(file["t"][file["t.keys"].argsort()], rows[keys.argsort()])

    def test_a_checkpoint_can_be_read_from_its_description_alone(self):
        folder = FIXTURE / (FIXTURE / "latest").read_text().strip()
        text = (folder / "manifest.json").read_bytes()
        manifest = json.loads(text)
        self.assertEqual(
            f"{zlib.crc32(text.replace(manifest['crc32'].encode(), b'0' * 8, 1)):08x}",
            manifest["crc32"],
        )
        for file in manifest["files"]:
            self.assertEqual(
                f"{zlib.crc32((folder / file['name']).read_bytes()):08x}", file["crc32"]
            )
        files = [load_file(folder / file["name"]) for file in manifest["files"]]
        self.gradwire("checkpoint", "export", FIXTURE, "all")
        merged = load_file(self.folder / "all")
        for parameter in manifest["parameters"]:
            name = parameter["terms"]["name"]
            pieces = sorted(parameter["pieces"], key=lambda piece: piece["number"])
            parts = [files[piece["file"]][f"{name}/{piece['number']}/weights"] for piece in pieces]
            self.assert_identical(np.concatenate(parts, None), merged[name].ravel())
        self.assertEqual(len(manifest["parameters"]), 6)

    def test_an_engines_state_runs_in_numpy_and_resumes_when_saved_again(self):
        demo = "demo", "data-parallel", "--epochs", 1, "--state", "state"
        score = float(self.gradwire(*demo).rpartition("test accuracy ")[2][:6])
        state = load_file(self.folder / "state")
        self.assertEqual(json.loads(state["optimizer/progress"].tobytes())["steps"], 469)
        images, labels = (
            np.frombuffer(gzip.decompress((FASHION / f"t10k-{name}-ubyte.gz").read_bytes()), "u1")
            for name in ("images-idx3", "labels-idx1")
        )
        x = (images[16:].reshape(-1, 784) / 255 - 0.286) / 0.353
        for i in range(4):
            x = (x.clip(0) if i else x) @ state[f"layer{i}.weight"].T + state[f"layer{i}.bias"]
        self.assertAlmostEqual((x.argmax(1) == labels[8:]).mean(), score, delta=3e-4)
        save_file(state, self.folder / "state", metadata={"format": "np"})
        self.assertIn(f"resuming after 469 steps\ntest accuracy {score:.4f}", self.gradwire(*demo))
