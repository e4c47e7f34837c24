"""The renderer's peers: a triangle mesh of the same terrain, ray-traced by Embree or rasterised by OpenGL."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import rasterio
from pyproj import CRS

from yaop.geometry.camera import Camera
from yaop.geometry.frame import LocalFrame
from yaop.geometry.grid import Grid
from yaop.geometry.sight import FAR_RANGES
from yaop.records.rows import View

CHUNK = 64
"""Cells along the side of a piece of mesh, which OpenGL culls and coarsens as a whole."""


@dataclass(frozen=True)
class Mesh:
    """Both rasters, whole and in memory."""

    frame: LocalFrame
    vertices: np.ndarray
    """Rows by columns by east, north, up and the texture's column and row. Up is NaN for no data."""
    texture: np.ndarray
    cell_m: float

    def camera(self, view: View) -> tuple[np.ndarray, np.ndarray]:
        """The eye, and the matrix from a pixel's (x, y, 1) to its ray, in the mesh's frame."""
        camera = Camera.at(view, view.elevation_m)
        points = self.frame.from_frame(camera.frame, np.vstack([camera.eye, camera.eye + camera.rays.T]))
        return points[0], (points[1:] - points[0]).T


def read_mesh(imagery: Path, dem: Path) -> Mesh:
    """One vertex for each of the model's cells. Exact positions at a few nodes are interpolated between."""
    with rasterio.open(dem, num_threads="all_cpus") as file:
        heights, grid = file.read(1, masked=True).filled(np.nan), Grid(CRS(file.crs), file.transform, *file.shape[::-1])
    with rasterio.open(imagery, num_threads="all_cpus") as file:
        texture, picture = cv2.merge(list(file.read())), Grid(CRS(file.crs), file.transform, *file.shape[::-1])
    cols, rows = (np.linspace(0.5, size - 0.5, 17) for size in (grid.width, grid.height))
    lon, lat = grid.to_degrees(*np.meshgrid(cols, rows))
    frame = LocalFrame(lon[8, 8], lat[8, 8], float(np.nanmean(heights[::16, ::16])))
    nodes = [*np.moveaxis(frame.to_local(lon, lat, frame.height_m), -1, 0), *picture.to_cells(lon, lat)]
    across, down = (
        np.stack([np.interp(np.arange(at[-1]) + 0.5, at, one) for one in np.eye(17)], 1) for at in (cols, rows)
    )
    planes = [(down @ node).astype(np.float32) @ across.T.astype(np.float32) for node in nodes]
    planes[2] += heights - np.float32(frame.height_m)
    return Mesh(frame, cv2.merge(planes), texture, grid.cell_m)


def triangles(known: np.ndarray, step: int = 1) -> np.ndarray:
    """Two for each cell whose corners all have data, as indexes into the flattened grid."""
    width, coarse = known.shape[1], known[::step, ::step]
    rows, cols = np.nonzero(coarse[:-1, :-1] & coarse[1:, :-1] & coarse[:-1, 1:] & coarse[1:, 1:])
    first = ((rows * width + cols) * step).astype(np.int32)
    return (first[:, None] + np.array([0, width, 1, 1, width, width + 1], np.int32) * step).reshape(-1, 3)


class Embree:
    """One ray a pixel, asking for the distance alone, then one bilinear sample of the texture."""

    def __init__(self, mesh: Mesh) -> None:
        from embreex import mesh_construction, rtcore_scene

        self.mesh, self.scene = mesh, rtcore_scene.EmbreeScene()
        known, flat = np.isfinite(mesh.vertices[..., 2]), mesh.vertices.reshape(-1, 5)
        mesh_construction.TriangleMesh(self.scene, np.nan_to_num(flat[:, :3]), triangles(known))
        some = flat[:: len(flat) // 999].astype(np.float64)
        self.to_texture = np.linalg.lstsq(np.c_[some[:, :2], np.ones(len(some))], some[:, 3:] - 0.5)[0].T
        # The first ray builds the hierarchy.
        self.scene.run(np.zeros((1, 3), np.float32), np.ones((1, 3), np.float32))

    def draw(self, view: View) -> np.ndarray:
        eye, rays = self.mesh.camera(view)
        x, y = (np.arange(size, dtype=np.float32) + 0.5 for size in (view.width_px, view.height_px))
        parts = [a * x + (b * y + c)[:, None] for a, b, c in rays.astype(np.float32)]
        origins = np.broadcast_to(eye.astype(np.float32), (parts[0].size, 3))
        depth = self.scene.run(origins, cv2.merge(parts).reshape(-1, 3), query="DISTANCE").reshape(parts[0].shape)
        depth = np.minimum(depth, np.float32(1e6))
        starts = (self.to_texture @ [eye[0], eye[1], 1]).astype(np.float32)
        by = self.to_texture.astype(np.float32)
        maps = [starts[axis] + depth * (by[axis, 0] * parts[0] + by[axis, 1] * parts[1]) for axis in (0, 1)]
        return cv2.remap(self.mesh.texture, *maps, cv2.INTER_LINEAR)


class OpenGL:
    """Pieces of mesh, culled to the view, drawn front to back and coarsened with distance; trilinear texture."""

    _VERTEX = """#version 330
        uniform mat4 to_clip; uniform vec2 per_texel; in vec3 place; in vec2 texel; out vec2 uv;
        void main() { gl_Position = to_clip * vec4(place, 1); uv = texel * per_texel; }"""
    _FRAGMENT = """#version 330
        uniform sampler2D picture; in vec2 uv; out vec4 colour;
        void main() { colour = texture(picture, uv); }"""
    _STEPS = (1, 2, 4, 8)

    def __init__(self, mesh: Mesh) -> None:
        import moderngl

        self.mesh, self.gl = mesh, moderngl.create_standalone_context(backend="egl")
        self.gl.enable(moderngl.DEPTH_TEST | moderngl.CULL_FACE)
        self.gl.front_face = "cw"
        self.program = self.gl.program(vertex_shader=self._VERTEX, fragment_shader=self._FRAGMENT)
        size = mesh.texture.shape[1::-1]
        self.program["per_texel"] = (1 / size[0], 1 / size[1])
        self.picture = self.gl.texture(size, 4, cv2.cvtColor(mesh.texture, cv2.COLOR_RGB2RGBA))
        self.picture.repeat_x = self.picture.repeat_y = False
        self.picture.build_mipmaps()
        self.picture.use()
        self.frames, self.pieces, corners = {}, [], []
        side = CHUNK if mesh.cell_m < 8 else CHUNK // 4
        for top in range(0, len(mesh.vertices) - 1, side):
            for left in range(0, mesh.vertices.shape[1] - 1, side):
                piece = mesh.vertices[top : top + side + 1, left : left + side + 1]
                if len(faces := triangles(known := np.isfinite(piece[..., 2]))):
                    levels = [faces, *(triangles(known, step) for step in self._STEPS[1:])]
                    content = [(self.gl.buffer(piece.tobytes()), "3f 2f", "place", "texel")]
                    array = self.gl.vertex_array(self.program, content, self.gl.buffer(np.concatenate(levels)))
                    self.pieces.append((array, np.cumsum([0, *(level.size for level in levels)]).tolist()))
                    points = np.ascontiguousarray(piece[known][:, :3].T)
                    corners.append(np.stack(np.meshgrid(*zip(points.min(1), points.max(1), strict=True)), -1))
        self.corners = np.c_[np.reshape(corners, (-1, 3)), np.ones(8 * len(corners))].reshape(-1, 8, 4)

    def draw(self, view: View) -> np.ndarray:
        size = view.width_px, view.height_px
        if size not in self.frames:
            self.frames[size] = self.gl.simple_framebuffer(size)
        frame, (eye, rays) = self.frames[size], self.mesh.camera(view)
        x, y, depth = np.linalg.inv(rays) @ np.c_[np.eye(3), -eye]
        near, far = view.range_m / 100, view.range_m * FAR_RANGES
        z = (depth * (far + near) - [0, 0, 0, 2 * far * near]) / (far - near)
        to_clip = np.array([2 * x / size[0] - depth, 2 * y / size[1] - depth, z, depth])
        self.program["to_clip"].write(to_clip.T.astype(np.float32).tobytes())
        clip = self.corners @ to_clip.T
        beyond = (clip[..., :3] > clip[..., 3:]).all(1).any(1) | (clip[..., :3] < -clip[..., 3:]).all(1).any(1)
        depths = np.maximum(clip[..., 3].mean(1), near)
        # The rule that yaop uses: a cell is never narrower than two thirds of a pixel.
        pixel_m = depths * np.linalg.norm(rays[:, 0])
        levels = np.clip(np.ceil(np.log2(pixel_m / 1.5 / self.mesh.cell_m)), 0, len(self._STEPS) - 1).astype(int)
        frame.use()
        frame.clear()
        for index in sorted(np.flatnonzero(~beyond), key=depths.__getitem__):
            array, starts = self.pieces[index]
            first, end = starts[levels[index] : levels[index] + 2]
            array.render(vertices=end - first, first=first)
        rgba = np.frombuffer(frame.read(components=4), np.uint8).reshape(size[1], size[0], 4)
        return cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB)
